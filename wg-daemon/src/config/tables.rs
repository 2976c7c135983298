//! The names that iproute2 gives to routing tables.

use std::fs;
use std::path::Path;

use super::text::decimal_or_hex;

const DIRECTORIES: [&str; 3] = ["/etc/iproute2", "/usr/share/iproute2", "/usr/lib/iproute2"];
const BUILT_IN: &str = "253 default\n254 main\n255 local";

pub fn number_of(name: &str) -> Option<u32> {
    let files = DIRECTORIES.iter().map(Path::new).flat_map(|directory| {
        let extra = fs::read_dir(directory.join("rt_tables.d"));
        let extra = extra
            .into_iter()
            .flatten()
            .flatten()
            .map(|file| file.path());
        let extra = extra.filter(|path| path.extension().is_some_and(|end| end == "conf"));
        extra.chain([directory.join("rt_tables")])
    });
    let mut listings = files.filter_map(|path| fs::read_to_string(path).ok());
    find(BUILT_IN, name).or_else(|| listings.find_map(|listing| find(&listing, name)))
}

fn find(listing: &str, name: &str) -> Option<u32> {
    listing.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let number = decimal_or_hex(words.next()?)?;
        (words.next()? == name).then_some(number)
    })
}
