use crate::cart::Item;
use crate::db;
use std::time::Duration;

pub async fn reserve(order: u64, cart: &[Item]) {
    db::query(cart[0].sku).await;
    if order % 200 == 17 {
        ask_warehouse().await;
    }
}

/// The first fault: a slow wait, which uses no CPU and leaves the worker free.
async fn ask_warehouse() {
    tokio::time::sleep(Duration::from_millis(200)).await;
}
