//! The terminal that a command draws on.

/// How many lines standard output shows at once; `None` unless it is a terminal.
pub fn height() -> Option<usize> {
    const USUAL: usize = 24;
    let mut size = libc::winsize {
        ws_row: 0,
        ws_col: 0,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    // SAFETY: the request writes one `winsize`, and `size` outlives the call.
    super::check(unsafe { libc::ioctl(libc::STDOUT_FILENO, libc::TIOCGWINSZ, &mut size) }).ok()?;
    // A serial line does not know its size.
    Some(match size.ws_row {
        0 => USUAL,
        rows => rows.into(),
    })
}
