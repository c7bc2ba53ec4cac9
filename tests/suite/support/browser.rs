//! Headless Chromium, driven through WebDriver.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};

use base64::Engine;
use serde_json::{Value, json};

use super::{Project, tool};

pub struct Browser {
    driver: Child,
    session: String,
}

impl Browser {
    pub fn start(project: &Project) -> Option<Self> {
        let (chromium, driver) = tool("chromium").zip(tool("chromedriver"))?;
        let mut driver = project
            .prepared(driver)
            .arg("--port=0")
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut said = BufReader::new(driver.stdout.as_mut().unwrap())
            .lines()
            .map(Result::unwrap);
        let port = said
            .find_map(|line| Some(line.split_once("successfully on port ")?.1.replace('.', "")));
        let mut browser = Self {
            driver,
            session: format!("http://127.0.0.1:{}/session", port.unwrap()),
        };
        let flags = "--headless --disable-gpu --disable-quic --disable-background-networking --disable-component-update";
        let args: Vec<_> = flags
            .split(' ')
            .chain(
                rustix::process::geteuid()
                    .is_root()
                    .then_some("--no-sandbox"),
            )
            .collect();
        let options = json!({"goog:chromeOptions": {"binary": chromium, "args": args}});
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": options}}));
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        Some(browser)
    }

    fn send(&self, method: reqwest::Method, path: &str, body: Value) -> reqwest::Result<String> {
        let request = reqwest::Client::builder()
            .no_proxy()
            .build()?
            .request(method, format!("{}{path}", self.session));
        tokio::runtime::Runtime::new()
            .unwrap()
            .block_on(async { request.body(body.to_string()).send().await?.text().await })
    }

    fn post(&self, path: &str, body: Value) -> Value {
        let mut reply: Value =
            serde_json::from_str(&self.send(reqwest::Method::POST, path, body).unwrap()).unwrap();
        assert!(reply["value"]["error"].is_null(), "{reply}");
        reply["value"].take()
    }

    fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.post(
            "/goog/cdp/execute",
            json!({"cmd": command, "params": parameters}),
        )
    }

    pub fn open(&self, page: &Path, [width, height]: [u32; 2], scheme: &str) {
        let screen =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        self.post("/url", json!({"url": format!("file://{}", page.display())}));
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post(
            "/execute/sync",
            json!({"script": format!("return {expression}"), "args": []}),
        )
    }

    pub fn press(&self, keys: &[char]) {
        let strokes = keys
            .iter()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.post(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": strokes.collect::<Value>()}]}),
        );
    }

    pub fn screenshot(&self, path: &Path) {
        let shot = self.devtools("Page.captureScreenshot", json!({}));
        std::fs::write(
            path,
            base64::engine::general_purpose::STANDARD
                .decode(shot["data"].as_str().unwrap())
                .unwrap(),
        )
        .unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.send(reqwest::Method::DELETE, "", json!({}));
        let _ = self.driver.kill().and_then(|()| self.driver.wait());
    }
}
