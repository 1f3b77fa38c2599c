cosize::layouts! {
    TILE = coalesce(MISSING);
}

fn main() {
    let _ = TILE;
}
