use cosize::{device, kernel, layouts, monoid};

#[device]
fn recursive(n: u32) -> u32 {
    if n == 0 { 1 } else { n * recursive(n - 1) }
}

#[device]
fn takes_tensor(x: In<f32, N>) -> f32 {
    1.0
}

#[device]
fn has_axes(x: f32) -> f32 {
    reduce(sum, 4, |j| x)
}

#[device]
fn returns_nothing(x: f32) {}

#[device]
fn wrong_body(x: f32) -> u32 {
    x
}

#[device]
const WRONG: f32 = 1;

#[device(inline)]
fn with_options(x: f32) -> f32 {
    x
}

#[device]
enum Choice {}

#[monoid(commutative)]
fn no_identity(a: f32, b: f32) -> f32 {
    a + b
}

#[monoid(identity = 0)]
fn wrong_identity(a: f32, b: f32) -> f32 {
    a + b
}

#[monoid(identity = 0.0)]
fn one_operand(a: f32) -> f32 {
    a
}

#[monoid(identity = 0.0)]
fn two_types(a: f32, b: u32) -> f32 {
    a
}

#[monoid(identity = 0.0)]
fn sum(a: f32, b: f32) -> f32 {
    a + b
}

#[monoid(identity = 0.0)]
struct NotAFunction;

// Items with errors raise none where they are used.
#[kernel]
fn quiet(y: Out<f32, ()>) {
    y[()] = reduce(no_identity, 4, |j| wrong_body(WRONG) as f32);
}

#[device]
struct Pair {
    low: f32,
    high: f32,
}

#[device]
fn half<T: Float>(x: T) -> T {
    x * 0.5
}

#[device]
const ONE: f32 = 1.0;

layouts! {
    TILE = (4, 8) : (8, 1);
}

#[kernel]
fn uses(f: f32, u: u32) {
    let a = half(u);
    let b = half(f, f);
    let c = half::<f32, f32>(f);
    let d = reduce(half, 4, |j| f);
    let e = Pair { low: f };
    let g = Pair { low: f, high: f, middle: f };
    let h = Pair { low: f, low: f, high: f };
    let i = Pair(f, f);
    let j = Pair;
    let k: ONE = f;
    let l = TILE;
    let Pair { low, high } = f;
}

#[device]
const NO_INDEX: u32 = 0;

#[device]
fn max(a: f32, b: f32) -> f32 {
    a
}

#[monoid(associative, identity = 0.0)]
fn unknown_option(a: f32, b: f32) -> f32 {
    a
}

#[device]
struct Borrowed {
    value: &'static f32,
}

#[device]
fn undeclared(x: T) -> f32 {
    1.0
}

#[device]
fn restages(x: f32) -> f32 {
    #[restage(to = TILE)]
    let y = x;
    y
}

#[device]
struct Point(f32, f32);

#[kernel]
fn arguments(f: f32, u: u32) {
    let a = half::<2>(f);
    let b = Point(f);
    let c = Point(f, u);
    let d = f32::from_bits(u, u);
    let e = f.sqrt(f);
    let g = f.clamp(f);
    let h = f.powi(f);
    let i = half(1);
}

fn main() {
    wrong_body(1.0);
}
