//! Goes from one list of steps to another. Steps are done in order, and undone last first.

use std::collections::HashSet;

use super::link::Host;
use super::step::Step;
use crate::manager::error::Error;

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
