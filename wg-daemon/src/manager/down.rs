//! `wg-daemon down`. It needs neither the manager, nor the daemon, nor the file.

use std::path::Path;

use super::error::Error;
use super::target::{Target, block_on};
use super::teardown::{Cause, tear_down};
use super::{running, state_files, stray};
use crate::uapi;

pub fn down(conf: &Path) -> Result<(), Error> {
    let target = Target::new(conf)?;
    block_on(async {
        let name = &target.name;
        let _lock = state_files::lock(name).await?;
        match running::record_of(&target, None).await {
            Ok(mut record) => {
                tear_down(&target, &mut record, Cause::Command).await?;
                remove_strays(&target).await.map(drop)
            }
            Err(Error::Control(uapi::Error::NotUp(_))) if remove_strays(&target).await? => Ok(()),
            Err(error) => Err(error),
        }
    })
}

/// A kill switch whose record is lost would cut the host off for good. Returns whether there was one.
async fn remove_strays(target: &Target) -> Result<bool, Error> {
    let Some(mut record) = stray::recover_record(&target.name).await? else {
        return Ok(false);
    };
    tear_down(target, &mut record, Cause::Command).await?;
    Ok(true)
}
