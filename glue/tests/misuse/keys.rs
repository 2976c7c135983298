fn through_the_glue(
    session: wg_glue::Session,
    unconfirmed: wg_glue::Unconfirmed,
    sent: wg_glue::InitiationSent,
    received: wg_glue::InitiationReceived,
    remote: wg_glue::Remote,
) {
    session.sent();
    // E0616: let _ = &session.0;
    // E0616: let _ = &unconfirmed.0;
    // E0616: let _ = &sent.state;
    // E0616: let _ = &received.request;
    // E0616: let _ = &remote.peer;
    // E0277: format!("{session:?}");
}

fn around_the_glue(
    session: owl_generated::Session,
    state: owl_generated::AwaitingResponse,
    secret: owl_generated::runtime::Secret<32>,
) {
    session.peer_index();
    // E0616: let _ = &session.sending_key;
    // E0599: session.receiving_key();
    // E0616: let _ = &state.own_ephemeral;
    // E0599: state.awaiting_chain();
    // E0616: let _ = &secret.0;
    // E0608: secret[0];
}
