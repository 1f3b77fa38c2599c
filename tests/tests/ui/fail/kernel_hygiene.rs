use cosize::kernel;

macro_rules! hidden {
    ($first:ident, $second:ident) => {
        #[kernel]
        fn hidden(y: Out<u32, ()>) {
            let t = 1;
            let $first = 2;
            y[()] = $second;
        }
    };
}

macro_rules! outer {
    ($own:ident) => {
        hidden!($own, t);
    };
}

// Neither variable is the `t` that `outer` wrote.
outer!(t);

fn main() {}
