# shellcheck shell=bash
# Switches a case to the library that has its SYSCONFDIR in etc/, with the components gadget and heavy and no others.

enter_site() {
    local -r built=$TEST_BUILD_DIR/test/info
    mkdir -p etc plugins config/commparams
    ln -s "$built"/.libs/commparams_{gadget,heavy}.so plugins/
    export LD_LIBRARY_PATH=$built/site/.libs:$LD_LIBRARY_PATH
    export COMMPARAMS_COMPONENT_PATH=$PWD/plugins XDG_CONFIG_HOME=$PWD/config
}
