//! Finds what a run with a kill switch has left when its record is lost, as it is where a
//! container restarts with its network namespace but without /run.
//!
//! The result is a record like any other, so that `down` undoes it and `up` takes it over.

use super::error::Error;
use super::host::{Host, Protection, Step};
use super::record::{Record, Stage};
use crate::platform::firewall::{self, Firewall, KillSwitch};

/// The index of no link.
const NO_LINK: u32 = 0;

pub async fn recover_record(name: &str) -> Result<Option<Record>, Error> {
    if !firewall::is_installed(&KillSwitch::default(), name).await {
        return Ok(None);
    }
    log::warn!("found a kill switch of {name} that is not on record");
    let marks = Vec::from_iter(Record::of_others(name).map(|record| record.fwmark));
    let rules = Host::new(name, NO_LINK)?.orphaned_rules(&marks).await?;
    let (mut mark, mut excluded) = (0, Vec::new());
    for step in &rules {
        match *step {
            Step::Rules { mark: found, .. } => mark = found,
            Step::Exclusion { to, .. } => excluded.push(to),
            _ => {}
        }
    }
    let mut steps = vec![Step::KillSwitch(KillSwitch {
        mark,
        excluded: excluded.clone(),
    })];
    // A firewall is removed by its name, so what it holds does not matter.
    let firewall = (!rules.is_empty()).then(|| Step::Firewall(Firewall::default()));
    steps.extend(rules.into_iter().chain(firewall));
    Ok(Some(Record {
        link: NO_LINK,
        fwmark: mark,
        steps,
        // Nothing tells which hooks have run.
        stage: Stage::Stopping,
        protection: Protection {
            kill_switch: true,
            excluded,
        },
        ..Record::default()
    }))
}
