use std::time::Duration;

/// Stands for a round trip to a database.
pub async fn query(key: u64) -> u64 {
    tokio::time::sleep(Duration::from_millis(1)).await;
    key.wrapping_mul(2_654_435_761) % 1000
}
