//! `redisPipeline`: any commands, in order, in as few requests as servers accept.

use std::sync::Arc;

use super::command::CONTRACT;
use super::progress::Progress;
use super::{Task, task};
use crate::call::Call;
use crate::error::{Error, Flaw, Partial, Result};
use crate::input::{Arg, Invocation};
use crate::node::Output;
use crate::upstash::reply::{self, Entry};
use crate::upstash::{Command, DEFAULT_MAX_BYTES, Effect, Encoded, Request, split};

const OPTIONS: [&str; 6] =
    ["atomic", "keepErrors", "maxBytes", "idempotent", "label", "onProgress"];

struct Pipeline {
    call: Arc<Call>,
    label: String,
    atomic: bool,
    keep_errors: bool,
    idempotent: Option<bool>,
    progress: Progress,
}

pub fn redis_pipeline(invocation: &Invocation) -> Result<Task> {
    let [commands, options] = invocation.arguments(["commands", "options"])?;
    let commands: Vec<_> =
        commands.elements()?.map(|each| each?.command()).collect::<Result<_>>()?;
    let options = invocation.options(&options, &OPTIONS)?;
    let max_bytes = options.get("maxBytes", Arg::size)?.unwrap_or(DEFAULT_MAX_BYTES);
    if commands.is_empty() {
        return task(async { Ok(Output::json("[]".into())) });
    }
    let pipeline = Pipeline {
        label: options.get("label", Arg::string)?.unwrap_or_else(|| "Redis pipeline".into()),
        atomic: options.get("atomic", Arg::flag)? == Some(true),
        keep_errors: options.get("keepErrors", Arg::flag)? == Some(true),
        idempotent: options.get("idempotent", Arg::flag)?,
        progress: Progress::new(invocation, &options, commands.len())?,
        call: invocation.call(CONTRACT, &options)?,
    };

    task(async move {
        let commands = commands.into_iter().map(Command::encode);
        let groups = if pipeline.atomic {
            vec![commands.collect()]
        } else {
            split(commands, max_bytes, |command| command.json.len())
        };
        pipeline.run(groups).await
    })
}

impl Pipeline {
    async fn run(&self, groups: Vec<Vec<Encoded>>) -> Result<Output> {
        let names: Vec<_> = groups.iter().flatten().map(|command| command.name.clone()).collect();
        let mut entries = Vec::with_capacity(names.len());
        let mut effect_so_far = Effect::Read;
        let mut attempts = 0;
        for group in groups {
            let request = Arc::new(self.request(&group));
            let attempt = |number| {
                attempts = number;
                self.call.send_once(number, request.clone(), reply::entries)
            };
            let step = async {
                entries.extend(self.call.retrier.run(request.effect.repeat(), attempt).await?);
                effect_so_far = effect_so_far.max(request.effect);
                self.progress.advance(group.len()).await;
                self.progress.check()
            };
            if let Err(mut error) = step.await {
                // Starting over would run the earlier requests' commands a second time.
                error.is_final = effect_so_far == Effect::Cumulative;
                let unconfirmed = if error.may_have_run { group.len() } else { 0 };
                let unsent = names.len() - entries.len() - unconfirmed;
                let partial = Partial::Pipeline { results: entries, unconfirmed, unsent };
                return Err(error.final_if_retried().with_partial(partial));
            }
        }

        match first_complaint(&entries).filter(|_| !self.keep_errors) {
            None => Ok(Output::of(&entries)),
            Some((index, complaint)) => {
                let label = format!("{}: command {index} ({})", self.label, names[index]);
                let error =
                    Error { is_final: true, ..Error::reply(label, Flaw::Rejected(complaint)) };
                let partial = Partial::Pipeline { results: entries, unconfirmed: 0, unsent: 0 };
                Err(error.after(attempts).with_partial(partial))
            }
        }
    }

    fn request(&self, commands: &[Encoded]) -> Request {
        let request = Request::pipeline(commands).labelled(&self.label);
        let request = request.declared_idempotent(self.idempotent);
        if self.atomic { request.atomic() } else { request }
    }
}

fn first_complaint(entries: &[Entry]) -> Option<(usize, String)> {
    entries.iter().enumerate().find_map(|(index, entry)| match entry {
        Entry::Error(complaint) => Some((index, complaint.clone())),
        Entry::Result(_) => None,
    })
}
