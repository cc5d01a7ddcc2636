use crate::cart::Item;
use std::time::Duration;

pub fn total(order: u64, cart: &[Item]) -> u64 {
    let net: u64 = cart.iter().map(|item| (100 + item.sku) * item.quantity).sum();
    net + net * tax_percent(order) / 100
}

fn tax_percent(order: u64) -> u64 {
    if order % 300 == 42 {
        reload_tax_table();
    }
    19
}

/// The second fault: blocking work on a worker, which holds up every task queued behind it.
fn reload_tax_table() {
    std::thread::sleep(Duration::from_millis(30));
}
