//! Puts back the routes, rules and kill switch that vanish. systemd-networkd deletes rules that it
//! did not make, the kernel drops the routes of a link that goes down, and loading a firewall
//! often flushes ours.
//!
//! It leaves alone what a hook removed or moved, a rule that somebody gave another priority, and a
//! link that is down.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use ipnet::IpNet;
use tokio::time::sleep;

use super::turns::{HostChanges, Managed, SETTLING, rest_after, wait_for_commands};
use crate::manager::error::Error;
use crate::manager::host::Step;
use crate::manager::record::Record;
use crate::manager::state_files;
use crate::platform::netlink::Changes;

/// A try that fails announces changes of its own, which must not start the next one at once.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

pub async fn keep_routes(name: &str) -> Result<Infallible, Error> {
    let changes = HostChanges::open()?;
    let mut link_changed = false;
    loop {
        wait_for_commands(name).await;
        let turn = Instant::now();
        if let Some(managed) = Managed::load(name).await?
            && !vanished(&managed, link_changed).await?.is_empty()
            && !restore(name, link_changed).await?
        {
            sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        }
        rest_after(turn).await;
        link_changed = changes.next().await;
    }
}

async fn vanished(managed: &Managed, link_changed: bool) -> Result<Vec<&Step>, Error> {
    let Managed { record, host, link } = managed;
    let mut vanished = Vec::new();
    // A link that goes down loses all its IPv6 addresses. One that somebody deletes stays deleted,
    // as SaveConfig promises.
    if link_changed && link.is_up {
        let addresses = host.addresses().await?;
        if !addresses.iter().any(|net| net.addr().is_ipv6()) {
            let steps = record.maintained_steps();
            vanished.extend(steps.filter(|step| matches!(step, Step::Address(IpNet::V6(_)))));
        }
    }
    let steps = record.maintained_steps();
    let absent = host.absent_routing(steps.filter(|s| link.is_up || !s.goes_with_link()));
    let deleted = absent
        .await?
        .into_iter()
        .filter(|(_, was_moved)| !was_moved);
    vanished.extend(deleted.map(|(step, _)| step));
    Ok(vanished)
}

/// Returns whether all is in place again.
async fn restore(name: &str, link_changed: bool) -> Result<bool, Error> {
    let _lock = state_files::lock(name).await?;
    let Some(managed) = Managed::load(name).await? else {
        return Ok(true);
    };
    let (mut restored, mut failure) = (Vec::new(), None);
    for step in vanished(&managed, link_changed).await? {
        match managed.host.add([step]).await {
            Ok(()) => restored.push(step),
            Err(failed) => failure = failure.or(Some(failed.error)),
        }
    }
    match restored[..] {
        [] => {}
        [step] => log::warn!("put back {step}, which had vanished"),
        [step, ref others @ ..] => {
            log::warn!(
                "put back {step} and {} more, which had vanished",
                others.len()
            );
        }
    }
    if let Some(error) = &failure {
        log::warn!("{error}; trying again");
    }
    Ok(failure.is_none())
}

pub async fn keep_kill_switch(name: &str) -> Result<Infallible, Error> {
    if !Record::load_own(name)?.is_some_and(|record| record.has_kill_switch()) {
        return std::future::pending().await;
    }
    let changes = Changes::of_firewall().map_err(Error::doing("watch the firewall"))?;
    loop {
        wait_for_commands(name).await;
        if lacking_kill_switch(name).await?.is_some() {
            let _lock = state_files::lock(name).await?;
            if let Some(Managed { record, host, .. }) = lacking_kill_switch(name).await? {
                let firewall = record.steps.iter().filter(|step| step.needs_tool());
                let repaired = host.repair(firewall).await;
                repaired.inspect_err(|error| log::warn!("{error}; trying again"))?;
                log::warn!("put back the kill switch, which had vanished");
            }
        }
        changes.next().await;
        sleep(SETTLING).await;
        changes.discard();
    }
}

async fn lacking_kill_switch(name: &str) -> Result<Option<Managed>, Error> {
    let Some(managed) = Managed::load(name).await? else {
        return Ok(None);
    };
    let is_lacking = match managed.record.steps.iter().rfind(|s| s.is_kill_switch()) {
        Some(step) => !managed.host.has_firewall(step).await,
        None => false,
    };
    Ok(is_lacking.then_some(managed))
}
