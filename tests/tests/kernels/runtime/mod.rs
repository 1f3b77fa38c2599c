//! The runtime: views, the path of errors, a user's own device, and sharing.

mod arrays;
mod callbacks;
mod capture;
mod clearing;
mod errors;
mod export;
mod interop;
mod memory;
mod model;
mod order;
mod replay;
mod sharing;
mod transfers;
mod views;
