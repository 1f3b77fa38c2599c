use cosize::{Layout, layout, layouts};

mod tiles {
    cosize::layouts! {
        pub DATA = (4, 6, 8) : (2, 3, 5);
        pub WALK = 6 : 3;
        // One mistake gives one error, however often its name is used.
        pub BAD = compose(DATA, WALK);
        pub USES_BAD = coalesce(BAD);
    }
}

layouts! {
    ALSO_USES_BAD = filter(tiles::BAD);
    ELSEWHERE = logical_divide(tiles::DATA, tiles::WALK);
    ITSELF = coalesce(ITSELF);
    NOT_STATIC = (vec![1].len(), 4) : (4, 1);
    ANSWER = is_contiguous(4 : 1);
    NOT_A_LAYOUT = coalesce(one_to_one(4 : 1));
    NOT_AN_OPERAND = coalesce(ANSWER);
    EMPTY = ;
    STAGE = swizzle(3, 0, 2, (8, 8));
    NO_EQUALS (4, 8) : (1, 4);
}

const STUB: Layout = layout!(coalesce(tiles::USES_BAD));

fn main() {
    let _ = (STAGE.swizzle, layout!(size(STAGE)) + 1);
    let _ = (STUB, tiles::BAD.size(), ALSO_USES_BAD, layout!(coalesce(tiles::BAD)).size());
}
