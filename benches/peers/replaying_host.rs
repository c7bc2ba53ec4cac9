//! A host that sends the requests in the folder `$REQUESTS` in order, whatever the replies are, and
//! writes the mean seconds that one took to `$REQUESTS/seconds`. It is built with `rustc` alone.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Instant;
use std::{env, fs};

fn main() {
    if env::args().nth(1).as_deref() == Some("--version") {
        return println!("1.0.0");
    }
    let [folder, url, key] =
        ["REQUESTS", "FAKE_URL", "FAKE_KEY"].map(|name| env::var(name).unwrap());
    let mut requests = Vec::new();
    while let Ok(body) = fs::read_to_string(format!("{folder}/{}.json", requests.len())) {
        requests.push(format!(
            "POST /v1/chat/completions HTTP/1.0\r\nauthorization: Bearer {key}\r\n\
             content-length: {}\r\n\r\n{body}",
            body.len()
        ));
    }
    let started = Instant::now();
    for request in &requests {
        let mut gateway = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
        gateway.write_all(request.as_bytes()).unwrap();
        let mut reply = String::new();
        gateway.read_to_string(&mut reply).unwrap();
        assert!(reply.contains(" 200 "), "{reply}");
    }
    let seconds = started.elapsed().as_secs_f64() / requests.len() as f64;
    fs::write(format!("{folder}/seconds"), seconds.to_string()).unwrap();
    println!(r#"{{"type":"end"}}"#);
}
