//! Stands for a crate from a registry.

pub trait Encode {
    fn code(&self) -> usize;

    #[inline(never)]
    fn encode(&self) -> u8 {
        lookup(self.code())
    }
}

#[inline(never)]
pub fn lookup(index: usize) -> u8 {
    b"abcdef"[index]
}

#[inline(never)]
pub fn send<T: Encode>(value: &T) -> u8 {
    value.encode()
}
