//! For `plan`: where a job would run, and in how many splits.

use engine_contract::depot::Shared;
use engine_contract::{Addressing, Load, Result, Source, Token};
use serde::Serialize;

use crate::design::Design;
use crate::job::Pass;
use crate::resume::{self, Case};
use crate::spread::stays_here;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Site {
    Spark,
    Coordinator,
}

impl Design<'_> {
    pub(super) async fn foresee(
        &self,
        pass: &Pass<'_>,
        source: &mut dyn Source,
        load: &Load,
        staging: Option<&Token>,
    ) -> Result<(Option<Site>, usize)> {
        let (run, to) = (pass.run, &pass.run.project.links[&self.job.to.link]);
        let (mut shared, mut site) = (None, None);
        if to.link.has_depots() && (run.cluster.is_some() || resume::need(self, pass).is_some()) {
            shared = source.share(&self.plan.parts[0].selection).await?;
        }
        if run.cluster.is_some() {
            // A database can make a depot beside any table.
            let depot = if to.kind.addressing == Addressing::Tables { Some(&Token::Null) } else { staging };
            let spread = self.workers(pass, shared.as_ref()).and_then(|_| self.check_staging(pass, depot));
            let spread = spread.inspect_err(|why| pass.notes.warn(stays_here(why)));
            site = Some(if spread.is_ok() { Site::Spark } else { Site::Coordinator });
        }
        let is_spread = site == Some(Site::Spark);
        if let Some(Shared { moment, .. }) = shared.as_ref().filter(|_| is_spread || staging.is_some())
            && let Some(keeping) = (Case { design: self, pass, load, moment }).keeping(None, source, is_spread).await?
        {
            return Ok((site, keeping.agenda.splits.len()));
        }
        if let Some(ranges) = self.ranges(pass).await? {
            return Ok((site, ranges.len()));
        }
        let splits = match is_spread {
            true => self.split_widely(pass, source).await?,
            false => self.split(pass, source, staging.is_some()).await?.0.splits,
        };
        Ok((site, splits.len()))
    }
}
