//! For each line of input, four new threads each make a known tree of calls; some of them panic.
use std::hint::black_box;

#[inline(never)]
fn price(item: u32) -> u32 {
    black_box(item) * 3
}

#[inline(never)]
fn check(item: u32) -> i64 {
    if item % 10 == 9 {
        std::panic::resume_unwind(Box::new(item));
    }
    -i64::from(black_box(item)) - 5000
}

#[inline(never)]
fn order(item: u32) -> i64 {
    black_box(i64::from(price(item))) + check(item)
}

fn main() {
    for _ in std::io::stdin().lines() {
        let work = || {
            let attempt = |item| std::panic::catch_unwind(|| order(black_box(item)));
            (0..30).filter_map(|item| attempt(item).ok()).sum::<i64>()
        };
        let threads: Vec<_> = (0..4).map(|_| std::thread::spawn(work)).collect();
        println!("{}", threads.into_iter().map(|t| t.join().unwrap()).sum::<i64>());
    }
}
