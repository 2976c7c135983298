//! `run` and `proxy`, used by somebody without privilege, with real clients against wireguard-go.

mod both;
mod forwards;
mod http;
mod limits;
mod run;
mod site;
mod socks;
