//! What a tunnel needs of its host: addresses, routes, rules, firewall and DNS.
//!
//! Each is a [`Step`] that can be done again and undone again without harm. Raising, reloading,
//! lowering and recovering from a failure are then one operation: going from one list of steps to
//! another. [`plan`] makes the list, and [`Host`] carries it out.

mod actions;
mod plan;
mod step;
mod survey;

use std::collections::HashSet;

use super::error::Error;
use crate::platform::netlink::{Connection, Link};

pub use plan::{Protection, automatic_mtu, plan, will_fragment};
pub use step::Step;

/// One link and its surroundings.
pub struct Host {
    name: String,
    index: u32,
    pub netlink: Connection,
}

/// A step that failed, and may have been done in part.
pub struct Failure {
    pub step: Step,
    pub error: Error,
}

/// What is left after steps were undone.
pub struct Remains {
    /// The steps that could not be undone.
    pub steps: Vec<Step>,
    pub outcome: Result<(), Error>,
}

/// The `steps` that `others` lacks.
pub fn missing_from<'a>(
    others: &'a [Step],
    steps: &'a [Step],
) -> impl DoubleEndedIterator<Item = &'a Step> {
    let others: HashSet<_> = others.iter().collect();
    steps.iter().filter(move |step| !others.contains(step))
}

impl Host {
    pub fn new(name: &str, index: u32) -> Result<Self, Error> {
        Ok(Self {
            name: name.into(),
            index,
            netlink: Connection::open().map_err(Error::doing("open a netlink socket"))?,
        })
    }

    /// For whichever link has that name in our network namespace.
    pub async fn find(name: &str) -> Result<Option<(Self, Link)>, Error> {
        let host = Self::new(name, 0)?;
        let link = host.link_with_name().await?;
        Ok(link.map(|link| {
            (
                Self {
                    index: link.index,
                    ..host
                },
                link,
            )
        }))
    }

    /// The link, unless it was deleted, renamed or moved to another namespace.
    pub async fn link(&self) -> Result<Option<Link>, Error> {
        let link = self.link_with_name().await?;
        Ok(link.filter(|link| link.index == self.index))
    }

    async fn link_with_name(&self) -> Result<Option<Link>, Error> {
        let link = self.netlink.link_named(&self.name).await;
        link.map_err(Error::doing("read the link's state"))
    }

    /// Does the steps, up to the first failure.
    pub async fn add(&self, steps: impl IntoIterator<Item = &Step>) -> Result<(), Box<Failure>> {
        for step in steps {
            log::debug!("setting up {step}");
            if let Err(error) = self.apply(step).await {
                let error = Error::doing(format!("set up {step}"))(error);
                let step = step.clone();
                return Err(Failure { step, error }.into());
            }
        }
        Ok(())
    }

    /// Undoes, last first, the steps that `old` has and `new` lacks. It goes on past a failure,
    /// and does not count one if the step is `unconfirmed`.
    pub async fn remove(&self, old: &[Step], new: &[Step], unconfirmed: &[Step]) -> Remains {
        let (mut steps, mut outcome) = (Vec::new(), Ok(()));
        let going = missing_from(new, old).rev();
        for step in going.filter(|step| !step.is_replaced_in(new)) {
            log::debug!("removing {step}");
            match self.undo(step).await {
                Ok(()) => {}
                Err(error) if unconfirmed.contains(step) => log::debug!("{error}"),
                Err(error) => {
                    steps.push(step.clone());
                    outcome = outcome.and(Err(Error::doing(format!("remove {step}"))(error)));
                }
            }
        }
        steps.reverse();
        Remains { steps, outcome }
    }

    /// Puts back the addresses, routes, rules and firewall rules that are missing. The kernel
    /// drops a link's routes with its last address, and any may have been deleted by hand.
    pub async fn repair(&self, steps: impl IntoIterator<Item = &Step>) -> Result<(), Error> {
        for step in steps {
            let is_intact = match step {
                Step::Link { .. } | Step::SourceMark | Step::Dns(_) => true,
                Step::Firewall(_) | Step::KillSwitch(_) => self.has_firewall(step).await,
                // Doing these again costs no more than looking for them.
                _ => false,
            };
            if !is_intact {
                self.add([step]).await.map_err(|failure| failure.error)?;
            }
        }
        Ok(())
    }
}
