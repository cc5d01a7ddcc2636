use crate::db;

#[derive(Debug)]
pub enum PayError {
    Declined,
    OverLimit,
}

/// The third fault: it fails. Returns the number of the receipt.
pub async fn charge(order: u64, cents: u64) -> Result<u64, PayError> {
    if cents > 1_000_000 {
        return Err(PayError::OverLimit);
    }
    let receipt = db::query(order + cents).await;
    if order % 20 == 0 {
        return Err(PayError::Declined);
    }
    Ok(receipt)
}
