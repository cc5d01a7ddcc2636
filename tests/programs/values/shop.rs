#![allow(dead_code)]
use std::hint::black_box;
use std::{fs::File, io, sync::Arc};

enum PayError {
    Declined,
    Expired,
}

struct Order {
    id: u32,
    note: String,
    items: Vec<u16>,
}

struct Till(u32);

impl Till {
    #[inline(never)]
    fn ignored(&self) -> u32 {
        black_box(self.0);
        self.0 + 1000
    }
}

#[inline(never)]
fn fee(user_id: u64) -> u8 {
    user_id as u8 + 1
}

#[inline(never)]
fn charge(user_id: u64, order: &Order) -> Result<u64, PayError> {
    let fee = black_box(fee(user_id));
    match black_box(order).id {
        7 => Err(PayError::Declined),
        8 => Err(PayError::Expired),
        id => Ok(u64::MAX - u64::from(id) * u64::from(fee)),
    }
}

#[inline(never)]
fn open(path: &str) -> io::Result<()> {
    match path {
        "custom" => Err(io::Error::new(io::ErrorKind::InvalidData, "bad")),
        _ => File::open(path).map(drop),
    }
}

#[inline(never)]
fn share(text: &str) -> Arc<String> {
    Arc::new(text.to_owned())
}

fn main() {
    for (user_id, id) in [(41, 0), (42, 7), (43, 8)] {
        let order = Order { id, note: "say \"hi\"\n\x1b[2J".into(), items: (0..20).collect() };
        black_box(&charge(black_box(user_id), &order));
    }
    for path in ["/no/such/file", "custom", "/"] {
        black_box(&open(black_box(path)));
    }
    black_box(share(black_box(&"é".repeat(100))));
    Till(black_box(5)).ignored();
}
