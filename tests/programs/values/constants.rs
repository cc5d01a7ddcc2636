// Arguments that the optimiser turns into constants, and text that the program never reads.
use std::hint::black_box;

// Well past what the kernel maps around a page that is touched.
const FAR: usize = 1 << 22;

#[repr(C)]
struct Far([u8; FAR], [u32; 3], [u8; FAR]);
static DATA: Far = Far([1; FAR], [4, 5, 6], [1; FAR]);

#[inline(never)]
fn raised(mut a: u32, b: u32) -> u32 {
    a += 2;
    black_box(b) * 5 + a
}

#[inline(never)]
fn items(count: usize) -> Option<&'static [u32]> {
    DATA.1.get(..count)
}

fn main() {
    black_box(raised(7, black_box(9)));
    black_box(items(black_box(2)));
}
