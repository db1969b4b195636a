//! Real Chromium, without a window, driven through `chromedriver`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Command, Port, Process, http_client, scratch, wait_for};

/// The only name that it resolves, to loopback. So a page that loads from elsewhere fails, and reaches nobody.
const HOST: &str = "hub.example";

/// One tab. An element is named by a CSS selector, which stands for its first match unless all are asked for.
pub struct Browser {
    session: String,
    _driver: Process,
    _port: Port,
    _profile: TempDir,
}

impl Browser {
    /// A name for loopback that a server does not know to be one.
    pub const OTHER_HOST: &str = HOST;

    /// Starts `chromedriver` from the `PATH`, which finds Chromium there.
    pub async fn start() -> Self {
        let (port, profile) = (Port::reserve(), scratch("browser"));
        let driver = Command::new("chromedriver", &format!("--port={}", port.number())).spawn();
        port.wait_until_open().await;
        let quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage --hide-scrollbars";
        let mut args: Vec<_> = quiet.split_whitespace().map(str::to_owned).collect();
        args.push(format!("--user-data-dir={}", profile.path().display()));
        args.push(format!("--host-resolver-rules=MAP {HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"));
        // As root it does not start otherwise.
        args.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".to_owned()));
        let wanted = json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "ALL"}});
        let sessions = format!("http://{}/session", port.address());
        let created = post(&sessions, json!({"capabilities": {"alwaysMatch": wanted}})).await;
        let created = created.unwrap_or_else(|error| panic!("cannot start Chromium: {error}"));
        let session = format!("{sessions}/{}", created["sessionId"].as_str().expect("a session has an id"));
        let browser = Self { session, _driver: driver, _port: port, _profile: profile };
        browser.look(1440, 900, "light").await;
        browser
    }

    /// Loads a page.
    pub async fn open(&self, url: &str) {
        self.call("url", json!({"url": url})).await;
    }

    /// Sets the viewport, and the colour scheme: `light` or `dark`.
    pub async fn look(&self, width: u32, height: u32, scheme: &str) {
        let size = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", size).await;
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        self.devtools("Emulation.setEmulatedMedia", json!({"features": features})).await;
    }

    /// The value of a JavaScript expression in the page.
    pub async fn evaluate(&self, expression: &str) -> Value {
        self.call("execute/sync", json!({"script": format!("return {expression}"), "args": []})).await
    }

    /// The text that each match shows, with single spaces. Hidden ones are left out.
    pub async fn texts(&self, selector: &str) -> Vec<String> {
        let shown =
            format!("[...document.querySelectorAll({})].filter(it => it.checkVisibility())", json!(selector));
        let texts =
            self.evaluate(&format!("{shown}.map(it => it.innerText.replace(/\\s+/g, ' ').trim())")).await;
        serde_json::from_value(texts).expect("they are strings")
    }

    /// Waits until a match shows `text`, and returns all that it shows.
    pub async fn wait_for_text(&self, selector: &str, text: &str) -> String {
        wait_for(&format!("{selector} to show {text:?}"), async || {
            match self.texts(selector).await.into_iter().find(|shown| shown.contains(text)) {
                Some(shown) => Ok(shown),
                None => Err((self.texts("body").await, self.errors().await)),
            }
        })
        .await
    }

    /// Waits until the matches show just these texts.
    pub async fn wait_for_texts(&self, selector: &str, texts: &[&str]) {
        wait_for(&format!("{selector} to show {texts:?}"), async || {
            let shown = self.texts(selector).await;
            if shown == texts { Ok(()) } else { Err(shown) }
        })
        .await;
    }

    /// Clicks an element, once it is there.
    pub async fn click(&self, selector: &str) {
        self.act(selector, "click", json!({})).await;
    }

    /// Types into an empty field, once it is there. A line break is the Enter key.
    pub async fn type_into(&self, selector: &str, keys: &str) {
        self.act(selector, "value", json!({"text": keys.replace('\n', "\u{e007}")})).await;
    }

    /// What has been logged as an error since the last call: exceptions, refusals by policy and failed loads.
    pub async fn errors(&self) -> Vec<String> {
        let log = self.call("se/log", json!({"type": "browser"})).await;
        let errors = log.as_array().into_iter().flatten().filter(|entry| entry["level"] == "SEVERE");
        errors.map(|entry| entry["message"].to_string()).collect()
    }

    /// The viewport, as a PNG.
    pub async fn screenshot(&self) -> Vec<u8> {
        let picture = self.devtools("Page.captureScreenshot", json!({})).await;
        BASE64_STANDARD.decode(picture["data"].as_str().unwrap_or_default()).expect("it is Base64")
    }

    /// A page that updates itself may replace the element between the two steps.
    async fn act(&self, selector: &str, action: &str, body: Value) {
        let Self { session, .. } = self;
        wait_for(&format!("{selector} to take a {action}"), async || {
            let found =
                post(&format!("{session}/element"), json!({"using": "css selector", "value": selector}))
                    .await?;
            let id =
                found.as_object().and_then(|it| it.values().next()?.as_str()).expect("an element has an id");
            post(&format!("{session}/element/{id}/{action}"), body.clone()).await
        })
        .await;
    }

    async fn devtools(&self, method: &str, parameters: Value) -> Value {
        self.call("goog/cdp/execute", json!({"cmd": method, "params": parameters})).await
    }

    async fn call(&self, path: &str, body: Value) -> Value {
        let answer = post(&format!("{}/{path}", self.session), body).await;
        answer.unwrap_or_else(|error| panic!("the browser refused {path}: {error}"))
    }
}

async fn post(url: &str, body: Value) -> Result<Value, Value> {
    let response = http_client().post(url).json(&body).send().await.expect("chromedriver does not answer");
    let is_done = response.status().is_success();
    let mut answer: Value = response.json().await.expect("chromedriver answers in JSON");
    if is_done { Ok(answer["value"].take()) } else { Err(answer["value"]["message"].take()) }
}
