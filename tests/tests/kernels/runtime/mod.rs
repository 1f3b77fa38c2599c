//! The runtime: views, the path of errors, a user's own device, and sharing.

mod arrays;
mod capture;
mod errors;
mod export;
mod interop;
mod sharing;
mod views;
