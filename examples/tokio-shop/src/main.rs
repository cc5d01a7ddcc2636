//! A service with three faults to find: one request in 200 waits for 200 ms, one in 300 blocks
//! its worker thread for 30 ms, and one in 20 fails.
//!
//! It makes its own requests: `shop` runs until it is stopped, `shop 600` serves that many.

mod cart;
mod db;
mod pay;
mod pricing;
mod stock;

use std::collections::VecDeque;
use std::process::ExitCode;

const REQUESTS_IN_FLIGHT: usize = 8;

async fn checkout(order: u64) -> Result<u64, pay::PayError> {
    let cart = cart::load(order).await;
    stock::reserve(order, &cart).await;
    let cents = pricing::total(order, &cart);
    pay::charge(order, cents).await?;
    Ok(cents)
}

async fn handle(order: u64) -> u16 {
    match checkout(order).await {
        Ok(_) => 200,
        Err(_) => 402,
    }
}

/// Returns how many of the requests failed.
async fn serve(requests: u64) -> u64 {
    let mut orders = 1..=requests;
    let mut in_flight = VecDeque::new();
    let mut failed = 0;
    loop {
        let room = REQUESTS_IN_FLIGHT - in_flight.len();
        in_flight.extend(orders.by_ref().take(room).map(|order| tokio::spawn(handle(order))));
        let Some(oldest) = in_flight.pop_front() else {
            return failed;
        };
        failed += u64::from(oldest.await.expect("a request panicked") != 200);
    }
}

fn main() -> ExitCode {
    let Ok(requests) = std::env::args().nth(1).map_or(Ok(u64::MAX), |text| text.parse()) else {
        eprintln!("usage: shop [NUMBER_OF_REQUESTS]");
        return ExitCode::from(2);
    };
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_time()
        .build()
        .expect("cannot start the runtime");
    let failed = runtime.block_on(serve(requests));
    println!("served {requests} requests, {failed} failed");
    ExitCode::SUCCESS
}
