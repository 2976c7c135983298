//! `wg-daemon down`. It needs neither the manager, nor the daemon, nor the file.

use std::path::Path;

use super::error::Error;
use super::target::{Target, block_on};
use super::teardown::{Cause, tear_down};
use super::{running, state_files};

pub fn down(conf: &Path) -> Result<(), Error> {
    let target = Target::new(conf)?;
    block_on(async {
        let _lock = state_files::lock(&target.name).await?;
        let mut record = running::record_of(&target, None).await?;
        tear_down(&target, &mut record, Cause::Command).await
    })
}
