use cosize::layout;

fn main() {
    layout!(compose((4, 2, 8) : (3, 12, 97), 4 : 3));
    layout!(compose((8, 8) : (8, 1), 4 : 3));
    layout!(compose((4, 2, 8) : (3, 15, 97), 3 : 3));
    layout!(compose((4, 6, 8) : (2, 3, 5), 6 : 3));
    layout!(compose((6, 2) : (1, 7), (2, 3) : (3, 2)));
    layout!(compose((4, 6, 8) : (2, 3, 5), 6 : 1));
    layout!(compose((4, 6) : (1, 5), 3 : -1));
    layout!(size(compose((12, (4, 6)) : (59, (13, 1)), <3 : 4, 6 : 3>)));
    layout!(compose((2000000, 2000001, 2) : (0, 1, 2000000), 2000000 : 3999999999999));
}
