// The budget lives in this file up to tokio 1.43. In later versions the module is empty.
