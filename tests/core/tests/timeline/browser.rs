//! Drives headless Chromium over the DevTools protocol, on pipes.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

pub const BLANK: &str = "about:blank";

/// How many frames a condition may take to come true. Unlike seconds, they slow down under load.
const PATIENCE: usize = 1000;

pub struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    commands: u64,
}

impl Browser {
    /// `None` if Chromium is not installed.
    pub fn start(profile: &Path) -> Option<Self> {
        Command::new("chromium").arg("--version").output().ok()?;
        // It resolves no name, so it reaches nothing but the files that it is given.
        let script = "exec timeout 600 chromium --headless --disable-gpu \
            $([ $(id -u) = 0 ] && echo --no-sandbox) \
            --disable-background-networking --disable-component-update --no-proxy-server --disable-back-forward-cache \
            --host-resolver-rules='MAP * ~NOTFOUND' --window-size=1280,900 \
            --remote-debugging-pipe --user-data-dir=\"$0\" 3<&0 4>&1 >/dev/null 2>&1";
        let mut command = Command::new("sh");
        command.args(["-c", script]).arg(profile).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Self { process, replies, session: None, commands: 0 };
        let mut target = browser.call("Target.createTarget", json!({ "url": BLANK }));
        target["flatten"] = true.into();
        browser.session = Some(browser.call("Target.attachToTarget", target)["sessionId"].take());
        browser.call("Page.enable", json!({}));
        browser.call("Runtime.enable", json!({}));
        Some(browser)
    }

    fn send(&mut self, method: &str, params: Value) {
        self.commands += 1;
        let mut command = json!({ "id": self.commands, "method": method, "params": params });
        self.session.iter().for_each(|session| command["sessionId"] = session.clone());
        write!(self.process.stdin.as_ref().unwrap(), "{command}\0").unwrap();
    }

    /// An error in the page's scripts fails the test.
    fn wait_for(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium has ended");
            let message: Value = serde_json::from_slice(&bytes).unwrap();
            let is_bad = message["method"] == "Runtime.exceptionThrown";
            assert!(!is_bad && message["error"].is_null(), "{message}");
            if is_wanted(&message) {
                return message;
            }
        }
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        let id = self.commands;
        self.wait_for(|message| message["id"] == id)["result"].take()
    }

    /// Gives a command that leads to `url`, and waits until that page takes input.
    fn go(&mut self, url: &str, method: &str, params: Value) {
        self.send(method, params);
        // The load of the first, blank page may still be reported.
        self.wait_for(|message| {
            let is_blank = message["params"]["frame"]["url"] == BLANK;
            message["method"] == "Page.frameNavigated" && is_blank == (url == BLANK)
        });
        self.wait_for(|message| message["method"] == "Page.loadEventFired");
        // Input is dropped until a frame has been painted, which is so when the next begins.
        self.eval("new Promise(requestAnimationFrame)");
    }

    pub fn open(&mut self, url: &str) {
        self.go(url, "Page.navigate", json!({ "url": url }));
    }

    /// The history up to the present page, once the browser has heard of that page's address.
    fn history(&mut self) -> Vec<Value> {
        for _ in 0..PATIENCE {
            let address = self.eval("location.href");
            let history = self.call("Page.getNavigationHistory", json!({}));
            let present = history["currentIndex"].as_u64().unwrap() as usize;
            if history["entries"][present]["url"] == address {
                return history["entries"].as_array().unwrap()[..=present].to_vec();
            }
        }
        panic!("the browser has another address than the page");
    }

    pub fn reload(&mut self) {
        let present = self.history().pop().unwrap();
        self.go(present["url"].as_str().unwrap(), "Page.reload", json!({}));
    }

    pub fn back(&mut self) {
        let last = self.history().into_iter().nth_back(1).unwrap();
        let entry = json!({ "entryId": last["id"] });
        self.go(last["url"].as_str().unwrap(), "Page.navigateToHistoryEntry", entry);
    }

    /// The value of `expression`, once the page has been drawn.
    pub fn eval(&mut self, expression: &str) -> Value {
        let script = format!("new Promise(requestAnimationFrame).then(() => ({expression}))");
        let params = json!({ "expression": script, "awaitPromise": true, "returnByValue": true });
        let mut reply = self.call("Runtime.evaluate", params);
        assert!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        reply["result"]["value"].take()
    }

    /// Waits for `condition`.
    #[track_caller]
    pub fn holds(&mut self, condition: &str) {
        let script = format!("!!({condition})");
        assert!((0..PATIENCE).any(|_| self.eval(&script) == true), "{condition}");
    }

    /// Where the middle of an element is.
    pub fn find(&mut self, element: &str) -> [f64; 2] {
        let middle = "(it) => [it.x + it.width / 2, it.y + it.height / 2]";
        let point = self.eval(&format!("({middle})({element}.getBoundingClientRect())"));
        serde_json::from_value(point).unwrap()
    }

    pub fn mouse(&mut self, action: &str, [x, y]: [f64; 2], clicks: u8) {
        let button = if clicks == 0 { "none" } else { "left" };
        let event =
            json!({ "type": action, "x": x, "y": y, "button": button, "clickCount": clicks });
        self.call("Input.dispatchMouseEvent", event);
    }

    pub fn click(&mut self, element: &str, clicks: u8) {
        let point = self.find(element);
        self.mouse("mousePressed", point, clicks);
        self.mouse("mouseReleased", point, clicks);
    }

    pub fn press(&mut self, key: &str) {
        self.call("Input.dispatchKeyEvent", json!({ "type": "rawKeyDown", "key": key }));
    }

    /// Replaces the text of the input with this id.
    pub fn fill(&mut self, id: &str, text: &str) {
        self.eval(&format!("[$({id:?}).focus(), $({id:?}).select()]"));
        self.call("Input.insertText", json!({ "text": text }));
        self.eval(&format!("$({id:?}).blur()"));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // It ends when its pipe does.
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}
