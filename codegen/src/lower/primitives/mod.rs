//! What a workgroup does in shared memory that tile IR cannot say: bins, tables and the passes of a sort.

mod bidding;
mod bins;
mod sort;
pub mod table;
