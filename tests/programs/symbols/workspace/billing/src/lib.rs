#[inline(never)]
pub fn charge(cents: u32) -> u32 {
    std::hint::black_box(cents) + 1
}
