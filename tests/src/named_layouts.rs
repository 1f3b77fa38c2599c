//! Layouts that tests in other crates name.

cosize::layouts! {
    MATRIX = row_major(6, 20);
    /// Made from a name that other crates cannot see.
    pub TILES = zipped_divide(self::MATRIX, <3, 5>);
}
