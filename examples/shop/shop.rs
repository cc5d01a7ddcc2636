//! A small service to trace: two workers take orders until it is ended. shop.cpp is the same in C++.
use std::{thread, time::Duration};

mod cart {
    fn price(item: u32) -> u32 {
        700 * (1 + item % 4)
    }

    pub fn total(order: u32) -> u32 {
        let mut cents = 0;
        for item in 0..=order % 2 {
            cents += price(order + item);
        }
        cents
    }
}

mod pay {
    pub enum Error {
        Declined,
        OverLimit,
    }

    pub fn charge(cents: u32) -> Result<u32, Error> {
        std::thread::sleep(std::time::Duration::from_micros(u64::from(cents / 10)));
        match cents {
            2100 => Err(Error::Declined),
            3501.. => Err(Error::OverLimit),
            _ => Ok(cents),
        }
    }
}

fn checkout(order: u32) -> bool {
    pay::charge(cart::total(order)).is_ok()
}

fn serve(first_order: u32) {
    thread::sleep(Duration::from_millis(u64::from(100 * first_order)));
    for order in (0..1000).cycle().skip(first_order as usize) {
        checkout(order);
        thread::sleep(Duration::from_millis(200));
    }
}

fn main() {
    thread::spawn(|| serve(1));
    serve(0);
}
