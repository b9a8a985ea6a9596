//! Which crates to test, and how.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;

use crate::Options;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Suite {
    #[serde(skip)]
    pub name: String,
    /// The newest, if there is none.
    pub version: Option<String>,
    /// All of them, if there are none.
    pub features: Option<Vec<String>>,
    /// Whether the crate's default features are on besides `features`.
    pub default_features: bool,
    /// The starts of the names of test files to leave out.
    pub skip: Vec<String>,
    /// The percentage that must pass in simulation, of the tests that pass on tokio.
    pub floor: usize,
}

impl Default for Suite {
    fn default() -> Self {
        Self {
            name: String::new(),
            version: None,
            features: None,
            default_features: true,
            skip: Vec::new(),
            floor: 95,
        }
    }
}

impl Suite {
    pub fn chosen(options: &Options) -> Result<Vec<Self>> {
        let listed: BTreeMap<String, Self> = toml::from_str(include_str!("../suites.toml"))?;
        let everything: Vec<_> = listed.keys().cloned().collect();
        let wanted = if options.crates.is_empty() { &everything } else { &options.crates };
        let suite = |spec: &String| {
            let (name, version) =
                spec.split_once('@').map_or((&**spec, None), |(n, v)| (n, Some(v)));
            let listed = listed.get(name).cloned().unwrap_or_default();
            Self {
                name: name.to_owned(),
                version: version.map(str::to_owned).or(listed.version),
                features: options.features.clone().or(listed.features),
                default_features: listed.default_features && !options.no_default_features,
                ..listed
            }
        };
        Ok(wanted.iter().map(suite).collect())
    }
}
