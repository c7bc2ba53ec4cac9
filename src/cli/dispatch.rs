//! From each parsed command to its workflow.

use std::io::Read;

use anyhow::{Result, ensure};

use super::args::{self, Global};
use super::call::WorkflowCall;
use super::commands::{self, Command, DiffFormat, FindingsFormat, HostsCommand, ReportFormat};
use super::generate;
use super::output::{self, Exit};
use crate::case::case_files;
use crate::config::{Flags, Options};
use crate::files::text::{Document, MAX_TEXT_BYTES};
use crate::report::{html, junit, markdown};
use crate::workflows::diff::DiffRequest;
use crate::workflows::explain::ExplainRequest;
use crate::workflows::hosts::AfterInstall;
use crate::workflows::probe::ProbeRequest;
use crate::workflows::run::{DiscoverRequest, LiveRequest};
use crate::workflows::upgrade::UpgradeRequest;
use crate::workflows::usage::UsageRequest;
use crate::workflows::writing::draft::{self, DraftRequest};
use crate::workflows::writing::tune::{self, TuneRequest};
use crate::workflows::{self, CommandResult, Invocation, bisect};

/// This many prompts of one word each are taken for one whose quotes were forgotten.
const FEWEST_UNQUOTED_WORDS: usize = 3;

pub fn run(command: &Command, global: &Global) -> Result<Exit> {
    let call = WorkflowCall::new(global);
    match command {
        Command::Init(args) => init(call, args),
        Command::Check(args) => check(call, args),
        Command::Pin(source) => call.with(&[source]).show(workflows::check::pin),
        Command::Boundaries(args) => boundaries(call, args),
        Command::Discover(args) => discover(call, args),
        Command::Rehearse(args) => rehearse(call, args),
        Command::Run(args) => run_live(call, args),
        Command::Probe(args) => probe(call, args),
        Command::Draft(args) => draft(call, args),
        Command::Tune(args) => tune(call, args),
        Command::Upgrade(args) => upgrade(call, args),
        Command::Diff(args) => diff(call, args),
        Command::Bisect(args) => bisect(call, args),
        Command::Usage(args) => usage(call, args),
        Command::Verify(args) => verify(call, args),
        Command::Report(args) => report(&call, args),
        Command::Explain(args) => explain(&call, args),
        Command::History(args) => {
            call.show(|invocation| workflows::stored::history(invocation, args.limit))
        }
        Command::Compare(args) => call
            .show(|invocation| workflows::stored::compare(invocation, &args.before, &args.after)),
        Command::Export(args) => export(&call, args),
        Command::Import(args) => {
            call.show(|invocation| workflows::stored::import(invocation, &args.files))
        }
        Command::Hosts(HostsCommand::List) => call.show(workflows::hosts::list),
        Command::Hosts(HostsCommand::Install(args)) => install(call, args, AfterInstall::Nothing),
        Command::Hosts(HostsCommand::Test(args)) => install(call, args, AfterInstall::RunControls),
        Command::Hosts(HostsCommand::Prune { hosts }) => {
            call.show(|invocation| workflows::hosts::prune(invocation, hosts))
        }
        Command::Doctor => {
            call.show_async(async |invocation| workflows::doctor::doctor(invocation).await)
        }
        Command::Completions { shell } => generate::completions(*shell),
        Command::Man { folder } => generate::man(folder.as_deref()),
        Command::Schema { format } => generate::schema(*format),
    }
}

fn init(mut call: WorkflowCall, args: &commands::Init) -> Result<Exit> {
    call.flags.hosts = args.hosts.clone();
    call.with(&[&args.source])
        .show(|invocation| workflows::init::init(invocation, args.workflow, args.action.as_ref()))
}

fn check(call: WorkflowCall, args: &commands::Check) -> Result<Exit> {
    let mut call = call.with(&[&args.source]);
    call.as_json |= args.format == FindingsFormat::Json;
    let check = |invocation: &Invocation| workflows::check::check(invocation, args.strict);
    // It starts no process, so it is spared the runtime that `show_findings` starts.
    if call.as_json || args.format == FindingsFormat::Terminal {
        return call.show(check);
    }
    call.show_findings(args.format, async |invocation| check(invocation))
}

fn boundaries(mut call: WorkflowCall, args: &commands::Boundaries) -> Result<Exit> {
    call.flags.case_files = args.files.clone();
    call.with(&[&args.source])
        .show(|invocation| workflows::boundaries::boundaries(invocation, args.ranker.into()))
}

fn discover(call: WorkflowCall, args: &commands::Discover) -> Result<Exit> {
    let runs = (&args.runs).into();
    let request = DiscoverRequest {
        strict: args.strict,
        allow_invalid: args.allow_invalid,
        quick: args.quick,
    };
    let call = call.with(&[&args.source, &args.mine, &args.hosts, &args.trials]);
    if args.fix {
        return call.invoke_async(async |invocation| {
            ensure!(
                !invocation.options.is_mine,
                "--fix never writes into your installation. Run it in the folder of a skill that you maintain"
            );
            let result = workflows::fix::fix(invocation, &runs, &request).await?;
            match &result.patch {
                Some(patch) if !call.as_json => {
                    output::note(&result.text());
                    output::print_patch(patch).map(|()| result.outcome().into())
                }
                _ => output::show(&result, call.as_json),
            }
        });
    }
    call.show_findings(args.format, async |invocation| {
        workflows::run::discover(invocation, &runs, &request).await
    })
}

fn rehearse(call: WorkflowCall, args: &commands::Rehearse) -> Result<Exit> {
    let runs = (&args.runs).into();
    let call = call.with(&[&args.source, &args.hosts, &args.cases, &args.trials]);
    call.show_async(async |invocation| workflows::run::rehearse(invocation, &runs).await)
}

fn run_live(call: WorkflowCall, args: &commands::Run) -> Result<Exit> {
    let runs = (&args.runs).into();
    let request = LiveRequest {
        close_calls: args.close_calls.then_some(args.ranker.into()),
        baseline: args.baseline,
        save_solution: args.save_solution,
    };
    let call = call.with(&[
        &args.source,
        &args.mine,
        &args.hosts,
        &args.cases,
        &args.live,
        &args.trials,
    ]);
    call.show_async(async |invocation| workflows::run::run(invocation, &runs, &request).await)
}

fn probe(call: WorkflowCall, args: &commands::Probe) -> Result<Exit> {
    let request = ProbeRequest {
        prompts: probe_prompts(args)?,
        describe: args.describe.clone(),
        then: args.then.clone(),
        expect: args.expect.clone(),
        accept: args.accept.clone(),
        reject: args.reject.clone(),
        workspace: args.workspace.clone(),
        save: args.save.clone(),
        repeat: args.repeat,
    };
    let call = call.with(&[
        &args.source,
        &args.mine,
        &args.hosts,
        &args.live,
        &args.trials,
    ]);
    call.show_async(async |invocation| workflows::probe::probe(invocation, &request).await)
}

fn probe_prompts(args: &commands::Probe) -> Result<Vec<String>> {
    let is_one_word = |prompt: &String| prompt.chars().all(|c| c.is_ascii_graphic());
    ensure!(
        args.prompts.len() < FEWEST_UNQUOTED_WORDS || !args.prompts.iter().all(is_one_word),
        "each of these words would be a prompt of its own; put the prompt in quotes, or list \
         single words in a file for --prompts"
    );
    let mut prompts = Vec::new();
    for prompt in &args.prompts {
        prompts.push(if prompt == "-" {
            read_standard_input()?.text
        } else {
            prompt.clone()
        });
    }
    if let Some(path) = &args.prompts_file {
        let document = if path == "-" {
            read_standard_input()?
        } else {
            Document::read(path)?
        };
        let more = case_files::prompts_in(&document, path)?;
        ensure!(!more.is_empty(), "{} holds no prompt", document.name);
        prompts.extend(more);
    }
    Ok(prompts)
}

fn read_standard_input() -> Result<Document> {
    let mut bytes = Vec::new();
    std::io::stdin()
        .take(MAX_TEXT_BYTES)
        .read_to_end(&mut bytes)?;
    Document::new("standard input", &bytes)
}

fn draft(call: WorkflowCall, args: &commands::Draft) -> Result<Exit> {
    let request = DraftRequest {
        skills: args.skills.clone(),
        dry_run: args.dry_run,
    };
    let call = call.with(&[&args.source, &args.hosts, &args.live, &args.trials]);
    call.show_async(async |invocation| draft::draft(invocation, &request).await)
}

fn tune(mut call: WorkflowCall, args: &commands::Tune) -> Result<Exit> {
    let request = TuneRequest {
        skill: args.skill.clone(),
        candidate: args.candidate.clone(),
        max_chars: args.max_chars.map(usize::from),
        write: args.write,
        dry_run: args.dry_run,
    };
    call.flags.case_files = args.files.clone();
    let call = call.with(&[&args.source, &args.hosts, &args.live, &args.trials]);
    call.show_async(async |invocation| tune::tune(invocation, &request).await)
}

fn check_live_flags(is_live: bool, flags: &args::Live) -> Result<()> {
    ensure!(
        is_live || (flags.endpoint.is_none() && flags.provider.is_none() && !flags.direct),
        "--endpoint, --provider and --direct are for --live"
    );
    Ok(())
}

fn diff(call: WorkflowCall, args: &commands::Diff) -> Result<Exit> {
    args.quick.refuse()?;
    check_live_flags(args.is_live, &args.live)?;
    let request = DiffRequest {
        base: args.base.clone(),
        all_cases: args.all_cases,
        strict: args.strict,
        live: args.is_live,
    };
    let call = call.with(&[
        &args.source,
        &args.hosts,
        &args.cases,
        &args.live,
        &args.trials,
    ]);
    let format = match args.format {
        DiffFormat::Markdown if !call.as_json => {
            return call.invoke_async(async |invocation| {
                let result = workflows::diff::diff(invocation, &request).await?;
                output::print_verbatim(&result.markdown(args.markdown.verifier_output()))?;
                Ok(result.outcome().into())
            });
        }
        DiffFormat::Markdown | DiffFormat::Json => FindingsFormat::Json,
        DiffFormat::Terminal => FindingsFormat::Terminal,
        DiffFormat::Github => FindingsFormat::Github,
    };
    call.show_findings(format, async |invocation| {
        workflows::diff::diff(invocation, &request).await
    })
}

fn upgrade(call: WorkflowCall, args: &commands::Upgrade) -> Result<Exit> {
    args.quick.refuse()?;
    check_live_flags(args.is_live, &args.live)?;
    let request = UpgradeRequest {
        from: args.from.clone(),
        to: args.to.clone(),
        live: args.is_live,
        strict: args.strict,
    };
    let call = call.with(&[
        &args.source,
        &args.mine,
        &args.hosts,
        &args.cases,
        &args.live,
        &args.trials,
    ]);
    if args.dry_run {
        return call.show_async(async |invocation| {
            workflows::upgrade::dry_run(invocation, &request).await
        });
    }
    call.invoke_async(async |invocation| {
        if !invocation.options.is_mine || !call.flags.hosts.is_empty() {
            let result = workflows::upgrade::upgrade(invocation, &request).await?;
            return output::show(&result, call.as_json);
        }
        let mut hosts = Vec::new();
        for name in invocation.hosts_with_skills()? {
            let options = Options::resolve(&Flags {
                hosts: vec![name.parse()?],
                ..call.flags.clone()
            })?;
            let on_host = Invocation {
                options: &options,
                console: invocation.console,
                cancel: invocation.cancel.clone(),
            };
            hosts.push(workflows::upgrade::upgrade(&on_host, &request).await?);
        }
        output::show(&workflows::mine::UpgradeOfEachHost { hosts }, call.as_json)
    })
}

fn bisect(call: WorkflowCall, args: &commands::Bisect) -> Result<Exit> {
    args.quick.refuse()?;
    check_live_flags(args.is_live, &args.live)?;
    let mut call = call.with(&[
        &args.source,
        &args.mine,
        &args.hosts,
        &args.cases,
        &args.live,
        &args.trials,
    ]);
    if !args.is_live {
        let [good, bad] = [&args.good, &args.bad].map(|end| end.as_deref().unwrap_or("latest"));
        let (good, bad) = (good.parse()?, bad.parse()?);
        return call.show_async(async |invocation| {
            bisect::bisect(invocation, &good, &bad, args.on.as_ref()).await
        });
    }
    ensure!(
        !args.mine.mine,
        "--live puts back earlier commits, and an installation has none; leave out --live or --mine"
    );
    call.flags.mine = None;
    let request = bisect::live::NamedEnds {
        good: args.good.clone(),
        bad: args.bad.clone(),
    };
    if args.dry_run {
        return call
            .show_async(async |invocation| bisect::live::dry_run(invocation, &request).await);
    }
    call.show_async(async |invocation| bisect::live::bisect(invocation, &request).await)
}

fn usage(mut call: WorkflowCall, args: &commands::Usage) -> Result<Exit> {
    call.flags.needs_no_config = true;
    let request = UsageRequest {
        hosts: args.hosts.iter().map(|name| name.to_lowercase()).collect(),
        since: args.since,
        skill: args.skill.clone(),
        save_cases: args.save_cases.clone(),
    };
    call.show(|invocation| workflows::usage::usage(invocation, &request))
}

fn verify(call: WorkflowCall, args: &commands::Verify) -> Result<Exit> {
    let call = call.with(&[&args.trials]);
    call.show_async(async |invocation| {
        workflows::verify::verify(invocation, &args.canary, &args.folder).await
    })
}

fn report(call: &WorkflowCall, args: &commands::Report) -> Result<Exit> {
    let result = call.invoke(|invocation| workflows::report::report(invocation, &args.run))?;
    let format = if call.as_json {
        ReportFormat::Json
    } else {
        args.format
    };
    match format {
        ReportFormat::Terminal => output::print(&result.text())?,
        ReportFormat::Json => output::print_json(&result)?,
        ReportFormat::Junit => output::print_verbatim(&junit::render(&result.view)?)?,
        ReportFormat::Markdown => output::print_verbatim(&markdown::render(
            &result.view,
            args.markdown.verifier_output(),
        ))?,
        ReportFormat::Html => output::print_verbatim(&html::render(&result.view)?)?,
    }
    Ok(result.outcome().into())
}

fn explain(call: &WorkflowCall, args: &commands::Explain) -> Result<Exit> {
    let request = ExplainRequest {
        run: args.run.clone(),
        case: args.case.clone(),
        host: args.host.clone(),
        trial: args.trial,
    };
    call.show(|invocation| workflows::explain::explain(invocation, &request))
}

fn export(call: &WorkflowCall, args: &commands::Export) -> Result<Exit> {
    let run = args.run.as_deref();
    call.invoke(|invocation| output::emit(|out| workflows::stored::export(invocation, run, out)))?;
    Ok(Exit::Passed)
}

fn install(
    mut call: WorkflowCall,
    args: &commands::InstallHosts,
    after: AfterInstall,
) -> Result<Exit> {
    call.flags.hosts = args.hosts.clone();
    call.flags.models = args.models.clone();
    // A host is tested on the starter collection, whatever the config says of its own.
    call.flags.is_about_hosts = true;
    let call = call.with(&[&args.trials]);
    call.show_async(async |invocation| workflows::hosts::install(invocation, after).await)
}
