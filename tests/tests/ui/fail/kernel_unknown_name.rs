fn not_marked(x: f32) -> f32 {
    x
}

#[cosize::kernel]
fn uses(y: Out<f32, ()>) {
    y[()] = not_marked(1.0);
}

fn main() {}
