//! Calling one workflow: its options resolved, its runtime started, and its result printed.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::args::{FlagGroup, Global};
use super::commands::FindingsFormat;
use super::output::{self, Exit};
use super::progress::StandardError;
use super::signals;
use crate::config::{Flags, Options};
use crate::workflows::{CommandResult, Invocation, annotations};

/// A call of one workflow: the flags to resolve for it, and how to print its result.
pub struct WorkflowCall {
    pub flags: Flags,
    pub as_json: bool,
}

impl WorkflowCall {
    pub fn new(global: &Global) -> Self {
        Self {
            flags: Flags::default(),
            as_json: global.json,
        }
        .with(&[global])
    }

    pub fn with(mut self, groups: &[&dyn FlagGroup]) -> Self {
        for group in groups {
            group.copy_to(&mut self.flags);
        }
        self
    }

    /// Runs a workflow that starts no host.
    pub fn invoke<T>(&self, workflow: impl FnOnce(&Invocation) -> Result<T>) -> Result<T> {
        let options = Options::resolve(&self.flags)?;
        workflow(&Invocation {
            options: &options,
            console: &StandardError,
            cancel: CancellationToken::new(),
        })
    }

    pub fn show<T: CommandResult>(
        &self,
        workflow: impl FnOnce(&Invocation) -> Result<T>,
    ) -> Result<Exit> {
        output::show(&self.invoke(workflow)?, self.as_json)
    }

    /// Runs a workflow that starts processes, and prints its result.
    pub fn show_async<T: CommandResult>(
        &self,
        workflow: impl AsyncFnOnce(&Invocation) -> Result<T>,
    ) -> Result<Exit> {
        self.invoke_async(async |invocation| {
            output::show(&workflow(invocation).await?, self.as_json)
        })
    }

    /// The same in a format of the user's choice. `--json` wins over that.
    pub fn show_findings<T: CommandResult>(
        &self,
        format: FindingsFormat,
        workflow: impl AsyncFnOnce(&Invocation) -> Result<T>,
    ) -> Result<Exit> {
        let as_json = self.as_json || format == FindingsFormat::Json;
        if as_json || format == FindingsFormat::Terminal {
            return self.invoke_async(async |invocation| {
                output::show(&workflow(invocation).await?, as_json)
            });
        }
        output::with_annotations(|found| {
            self.invoke_async(async |invocation| {
                let result = workflow(invocation).await?;
                *found = annotations::of(&result, invocation)?;
                output::show(&result, false)
            })
        })
    }

    /// Runs a workflow that starts processes, and prints by itself.
    pub fn invoke_async(
        &self,
        workflow: impl AsyncFnOnce(&Invocation) -> Result<Exit>,
    ) -> Result<Exit> {
        let options = Options::resolve(&self.flags)?;
        signals::run_interruptible(async |cancel| {
            workflow(&Invocation {
                options: &options,
                console: &StandardError,
                cancel,
            })
            .await
        })
    }
}
