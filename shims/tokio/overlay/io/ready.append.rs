// `runtime::io` hands these bits to `sim-tokio` as they are.
const _: () = {
    use sim_tokio::io as sim;
    assert!(READABLE == sim::READABLE && WRITABLE == sim::WRITABLE);
    assert!(READ_CLOSED == sim::READ_CLOSED && WRITE_CLOSED == sim::WRITE_CLOSED);
    assert!(PRIORITY == sim::PRIORITY && ERROR == sim::ERROR);
};
