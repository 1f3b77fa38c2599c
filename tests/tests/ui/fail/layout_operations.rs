use cosize::layout;

fn main() {
    layout!(logical_divide(8 : 1, (2, 2) : (1, 3)));
    layout!(zipped_divide((8, (3, 5)) : (1, (9, 40)), <2, 2>));
    layout!(tiled_divide((8, 6), <2, 2, 2>));
    layout!(complement((4, 3) : (1, 2), 24));
    layout!(logical_product((4, 3) : (1, 2), 2 : 1));
    layout!(left_inverse((4, 3) : (1, 2)));
    layout!(upcast((6, 5) : (1, 8), 4));
    layout!(downcast(4 : 2, 2));
    layout!(eval((4, 8), (1, 2, 3)));
    layout!(slice((4, 8), (4, _)));
    layout!(mode((4, 8), 2));
    layout!(locate(4 : 2, 3));
    layout!(swizzle(3, 0, 2));
    layout!(bank_conflicts((32, 4) : (1, 32), 4, 4));
    layout!(coalesce((4, 8), (1, 1, 1)));
    layout!(compose((2, 9, 2) : (1@0, 0, 1@1), 6 : 7));
    layout!(local_tile((6, 20), 15 : 1, (1, 2)));
    layout!(left_inverse(3 : -1));
    layout!(left_inverse((3, 5, 7) : (1, 4, 23)));
    layout!(left_inverse((300, 500, 700) : (1, 301, 150501)));
}
