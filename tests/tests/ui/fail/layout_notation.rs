use cosize::layout;

fn main() {
    layout!((4, 8) : (1, (4, 2)));
    layout!((4, -8) : (1, 4));
    layout!(compose(2 : 4294967296, 2 : 4294967296));
    layout!((4294967296, 4294967296) : (0, 0));
    layout!(99999999999999999999 : 1);
    layout!((4, 8) : );
    layout!((4 8) : (1, 4));
    layout!(4.5 : 1);
    layout!(compse(8 : 1, 4 : 2));
    layout!(compose(8 : 1));
    layout!(complement(<2, 4>, 8));
    layout!(logical_divide(8 : 1, <2 : 1));
    layout!(1@0);
    layout!(bank_conflicts(2097152 : 1));
    layout!((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((2))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))));
}
