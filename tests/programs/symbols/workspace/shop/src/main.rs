use std::fmt;
use std::future::Future;
use std::hint::black_box;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use wire_codec::Encode;

struct Cart(u32);
struct Idle;

trait Price {
    fn price(&self) -> u32;
}

impl Cart {
    #[inline(never)]
    fn total(&self) -> u32 {
        black_box(self.0) * 100
    }
}

impl Drop for Cart {
    #[inline(never)]
    fn drop(&mut self) {
        black_box(self.0 + 2);
    }
}

impl fmt::Display for Cart {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "cart {}", self.0)
    }
}

impl Encode for Cart {
    #[inline(never)]
    fn code(&self) -> usize {
        black_box(self.0 as usize % 3)
    }
}

impl Price for u32 {
    #[inline(never)]
    fn price(&self) -> u32 {
        black_box(*self) + 7
    }
}

impl Wake for Idle {
    fn wake(self: Arc<Self>) {}
}

#[inline(never)]
fn keep<T>(value: T) -> T {
    black_box(value)
}

fn small(value: u32) -> u32 {
    value.rotate_left(3) ^ 5
}

async fn pay(cents: u32) -> u32 {
    billing::charge(cents)
}

fn main() {
    let cart = Cart(black_box(4));
    let discount = |cents: u32| cents - black_box(1);
    let waker = Waker::from(Arc::new(Idle));
    let paid = pin!(pay(discount(cart.total()))).poll(&mut Context::from_waker(&waker));
    println!("{cart} {paid:?} {} {}", keep(1u8), keep(String::from("text")));
    println!("{} {}", small(cart.0.price()), wire_codec::send(&cart));
}
