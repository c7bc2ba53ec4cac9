//! The one identity of what a case ran on. Plans, the store, history and comparisons all use it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::codes::Layout;
use super::receipt::{INSTALLED, TrialMeta};

/// How many characters of a digest a label shows.
const DIGEST_CHARS: usize = 6;
/// The revision that has the descriptions of `probe --describe`.
pub const NEW_DESCRIPTION: &str = "new description";

/// What a case ran on, as the user asked for it. It stays the same while `latest` moves on.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct Variant {
    pub host: String,
    /// An exact version, `latest` or `installed`.
    pub version_asked: String,
    /// Null where the choice was left to the host.
    pub model_asked: Option<String>,
    /// The version of an installed host, of which one run may have several.
    pub version_installed: Option<String>,
    /// Set where the config gives one host several providers.
    pub provider: Option<String>,
    /// A digest of the user's variables and settings for the host.
    pub settings: String,
    /// The set-up: how the collection was handed to the host.
    pub layout: Layout,
    /// The marketplace's plugins that `--plugin` named, or the one that is tested alone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub plugins: Vec<String>,
    /// A digest of the neighbours that were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub neighbours: Option<String>,
    pub direct: bool,
    /// Set where one run has several revisions of the collection.
    pub revision: Option<String>,
}

/// One case on one variant.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct CaseOnHostKey {
    /// Null for `discover`.
    pub case: Option<String>,
    /// The trials ran without the collection.
    pub baseline: bool,
    #[serde(flatten)]
    pub variant: Variant,
}

impl TrialMeta {
    pub fn variant(&self) -> Variant {
        let scope = &self.scope;
        let mut version_installed = None;
        if self.plan.version_asked == INSTALLED {
            version_installed = Some(scope.host_version.clone());
        }
        // The first release wrote no digest of the settings alone.
        let settings = scope.settings_digest.as_ref().unwrap_or(&scope.host_digest);
        Variant {
            host: scope.host.clone(),
            version_asked: self.plan.version_asked.clone(),
            model_asked: scope.model_asked.clone(),
            version_installed,
            provider: scope.provider.clone(),
            settings: settings.clone(),
            layout: scope.layout,
            plugins: self.plan.plugins_asked.clone(),
            neighbours: scope.neighbours.clone(),
            direct: scope.direct,
            revision: scope.revision.clone(),
        }
    }

    pub fn case_on_host(&self) -> CaseOnHostKey {
        CaseOnHostKey {
            case: self.case.clone(),
            baseline: self.baseline,
            variant: self.variant(),
        }
    }
}

impl Variant {
    /// Whether it has the descriptions of `probe --describe`.
    pub fn has_new_description(&self) -> bool {
        self.revision.as_deref() == Some(NEW_DESCRIPTION)
    }

    /// The host at `version`, and any model that was asked for.
    pub fn name_at(&self, version: &str) -> String {
        match &self.model_asked {
            Some(model) => format!("{}@{version} {model}", self.host),
            None => format!("{}@{version}", self.host),
        }
    }

    /// What the plugins of a marketplace that are tested one at a time have in common.
    pub fn without_plugins(&self) -> Self {
        Self {
            plugins: Vec::new(),
            ..self.clone()
        }
    }

    /// The parts that a name leaves out, in words.
    fn qualifiers(&self) -> [String; 8] {
        let short = |digest: &str| digest.chars().take(DIGEST_CHARS).collect::<String>();
        let route = if self.direct { "direct" } else { "gateway" };
        [
            format!(
                "version {}",
                self.version_installed
                    .as_ref()
                    .unwrap_or(&self.version_asked)
            ),
            format!(
                "endpoint {}",
                self.provider.as_deref().map_or("default".into(), short)
            ),
            format!("settings {}", short(&self.settings)),
            format!("layout {}", self.layout),
            format!("plugin {}", self.plugins.join("+")),
            format!(
                "neighbours {}",
                self.neighbours.as_deref().map_or("none".into(), short)
            ),
            route.to_owned(),
            match self.revision.as_deref() {
                None => "as it is".to_owned(),
                Some(NEW_DESCRIPTION) => NEW_DESCRIPTION.to_owned(),
                Some(revision) => format!("revision {}", short(revision)),
            },
        ]
    }
}

/// What to call each variant of a group, so that no two of them read the same.
#[derive(Debug, Default)]
pub struct VariantLabels(BTreeMap<Variant, String>);

impl VariantLabels {
    /// Takes each variant with the version to show for it.
    pub fn new<'a>(variants: impl IntoIterator<Item = (Variant, &'a str)>) -> Self {
        let mut by_name = BTreeMap::<String, Vec<Variant>>::new();
        for (variant, version) in variants.into_iter().collect::<BTreeMap<_, _>>() {
            by_name
                .entry(variant.name_at(version))
                .or_default()
                .push(variant);
        }
        let mut labels = BTreeMap::new();
        for (name, namesakes) in &by_name {
            for variant in namesakes {
                labels.insert(variant.clone(), qualified(name, variant, namesakes));
            }
        }
        Self(labels)
    }

    /// Labels the variants of some trials by the version that ran.
    pub fn of_trials<'a>(trials: impl IntoIterator<Item = &'a TrialMeta>) -> Self {
        let trials = trials.into_iter();
        Self::new(trials.map(|meta| (meta.variant(), meta.scope.host_version.as_str())))
    }

    /// Labels variants by the version that was asked for, which holds over many runs.
    pub fn as_asked<'a>(variants: impl IntoIterator<Item = &'a Variant>) -> Self {
        let variants = variants.into_iter();
        Self::new(variants.map(|variant| (variant.clone(), variant.version_asked.as_str())))
    }

    pub fn get(&self, variant: &Variant) -> String {
        match self.0.get(variant) {
            Some(label) => label.clone(),
            None => variant.name_at(&variant.version_asked),
        }
    }
}

/// The name, followed by each part in which the variant differs from one of its namesakes.
fn qualified(name: &str, variant: &Variant, namesakes: &[Variant]) -> String {
    let mut differing = Vec::new();
    for (index, qualifier) in variant.qualifiers().into_iter().enumerate() {
        if namesakes
            .iter()
            .any(|other| other.qualifiers()[index] != qualifier)
        {
            differing.push(qualifier);
        }
    }
    if differing.is_empty() {
        name.to_owned()
    } else {
        format!("{name} ({})", differing.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verdict::receipt::Receipt;

    #[test]
    fn a_label_says_only_what_tells_its_variant_from_the_others() {
        let plain = Variant {
            settings: "aaaaaaaa".into(),
            ..Receipt::example().meta.variant()
        };
        let proxied = Variant {
            provider: Some("0123456789".into()),
            ..plain.clone()
        };
        let other_model = Variant {
            model_asked: Some("large".into()),
            ..plain.clone()
        };
        let tuned = Variant {
            settings: "bbbbbbbb".into(),
            ..other_model.clone()
        };
        let alone = Variant {
            host: "other".into(),
            direct: true,
            ..plain.clone()
        };
        let variants = [plain, proxied, other_model, tuned, alone];
        let labels = VariantLabels::new(variants.iter().map(|variant| (variant.clone(), "1.0.0")));
        assert_eq!(
            variants.each_ref().map(|variant| labels.get(variant)),
            [
                "host@1.0.0 (endpoint default)",
                "host@1.0.0 (endpoint 012345)",
                "host@1.0.0 large (settings aaaaaa)",
                "host@1.0.0 large (settings bbbbbb)",
                "other@1.0.0",
            ]
        );
    }

    #[test]
    fn latest_is_one_variant_at_any_version_and_an_installed_host_is_not() {
        let variant = |asked: &str, version: &str| {
            let mut meta = Receipt::example().meta;
            meta.plan.version_asked = asked.into();
            meta.scope.host_version = version.into();
            meta.variant()
        };
        assert_eq!(variant("latest", "1.0.0"), variant("latest", "2.0.0"));
        assert_ne!(variant("installed", "1.0.0"), variant("installed", "2.0.0"));
    }
}
