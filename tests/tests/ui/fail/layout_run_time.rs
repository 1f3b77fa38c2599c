use cosize::layout;

fn main() {
    let (n, pitch, text) = (8, 100, "eight");
    let matrix = layout!((n, n) : (pitch, 1)).unwrap();
    layout!(compose((4, 6, n) : (2, 3, 5), 6 : 3));
    layout!(compose((4, 6, n, n) : (2, 3, pitch, 1), (6, n) : (3, pitch)));
    layout!(zipped_divide((n, (3, n)) : (pitch, (1, 5)), <n, 2>));
    layout!(logical_divide((8, n) : (1, pitch), (2, 2) : (1, 3)));
    layout!(logical_divide(matrix, (4, 3) : (1, 2)));
    layout!(logical_divide((n, n), <2, 2, 2>));
    layout!(compose(matrix, compose((8, 8) : (8, 1), 4 : 3)));
    layout!((n, n) : (pitch, 1, 1));
    layout!((n, -2) : (pitch, 1));
    let _ = layout!((text, 4) : (4, 1));
    let _ = layout!(coalesce(1.5 * 2.0_f32.sqrt()));
}
