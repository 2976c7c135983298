//! `wg-daemon down`. It needs neither the manager, nor the daemon, nor the file.

use std::path::Path;

use super::error::Error;
use super::target::{Target, block_on};
use super::teardown::{Cause, tear_down};
use super::{running, state_files};
use crate::platform::firewall::{self, KillSwitch};
use crate::uapi;

pub fn down(conf: &Path) -> Result<(), Error> {
    let target = Target::new(conf)?;
    block_on(async {
        let name = &target.name;
        let _lock = state_files::lock(name).await?;
        match running::record_of(&target, None).await {
            Ok(mut record) => {
                tear_down(&target, &mut record, Cause::Command).await?;
                remove_stray_kill_switch(name).await.map(drop)
            }
            Err(Error::Control(uapi::Error::NotUp(_)))
                if remove_stray_kill_switch(name).await? =>
            {
                Ok(())
            }
            Err(error) => Err(error),
        }
    })
}

/// A kill switch outlasts its record where a container restarts with its network namespace but
/// without /run, and would then cut it off for good. Returns whether there was one.
async fn remove_stray_kill_switch(name: &str) -> Result<bool, Error> {
    if !firewall::is_installed(&KillSwitch::default(), name).await {
        return Ok(false);
    }
    log::warn!("removing a kill switch of {name} that was not on record");
    let removed = firewall::remove::<KillSwitch>(name).await;
    removed.map_err(Error::doing("remove the kill switch"))?;
    Ok(true)
}
