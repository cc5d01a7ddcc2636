// A type of no size with 20^9 paths to its innermost field.
#![allow(dead_code)]

macro_rules! level {
    ($outer:ident, $t:ident) => {
        #[derive(Clone, Copy)]
        struct $outer($t, $t, $t, $t, $t, $t, $t, $t, $t, $t, $t, $t, $t, $t, $t, $t, $t, $t, $t, $t);
    };
}

#[derive(Clone, Copy)]
struct Level0;
level!(Level1, Level0);
level!(Level2, Level1);
level!(Level3, Level2);
level!(Level4, Level3);
level!(Level5, Level4);
level!(Level6, Level5);
level!(Level7, Level6);
level!(Level8, Level7);
level!(Level9, Level8);

fn pick(count: u32) -> Result<u32, Level9> {
    Ok(count)
}

fn main() {
    pick(3).ok();
}
