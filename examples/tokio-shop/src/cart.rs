use crate::db;

pub struct Item {
    pub sku: u64,
    pub quantity: u64,
}

pub async fn load(order: u64) -> Vec<Item> {
    let row = db::query(order).await;
    (0..=row % 3).map(|line| Item { sku: row + line, quantity: line + 1 }).collect()
}
