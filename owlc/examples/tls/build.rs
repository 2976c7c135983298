//! Compiles the model with owlc, once for each cipher suite.

fn main() {
    let models = ["models/aes.owl", "models/chacha.owl"];
    owlc::build_modules(models).unwrap_or_else(|error| panic!("{error}"));
}
