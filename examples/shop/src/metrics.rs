//! What Prometheus scrapes.

use std::sync::LazyLock;

use prometheus::{IntCounterVec, TextEncoder, register_int_counter_vec};

use crate::config;

static CONFIRMED: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("shop_confirmed_total", "Orders confirmed since start", &["node"])
        .expect("it is registered once")
});

pub fn count_confirmed() {
    CONFIRMED.with_label_values(&[&config::get().id]).inc();
}

pub fn render() -> String {
    TextEncoder::new().encode_to_string(&prometheus::gather()).expect("the metrics are valid")
}
