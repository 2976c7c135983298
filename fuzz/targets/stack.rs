#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| wg_daemon::fuzz::stack(input));
