// Runs scripted Pipelines, one for each line of its input. Each step is a request to the fake controller.
// This is plain Groovy: there is no sandbox, and nothing is serialized.

import groovy.json.JsonOutput
import groovy.json.JsonSlurperClassic
import org.codehaus.groovy.control.CompilerConfiguration

class FlowInterruptedException extends InterruptedException {}

class AbortException extends IOException {
    AbortException(String message) { super(message) }
}

class CurrentBuild {
    Steps steps

    String getDescription() { steps.ask('get', [name: 'description']) }

    void setDescription(String text) { steps.ask('set', [name: 'description', value: text]) }

    void setDisplayName(String text) { steps.ask('set', [name: 'display_name', value: text]) }

    void setResult(String text) { steps.ask('worsen', [result: text]) }
}

abstract class Steps extends Script {
    Map request
    ThreadLocal<Map> scope = new ThreadLocal<Map>()

    def ask(String step, Map arguments) {
        def connection = new URL(request.url).openConnection(Proxy.NO_PROXY)
        connection.doOutput = true
        // A step that is sent as a stream is never sent twice.
        byte[] body = JsonOutput.toJson([step: step, scope: scope.get(), arguments: arguments]).getBytes('UTF-8')
        connection.fixedLengthStreamingMode = body.length
        connection.outputStream.withStream { it.write(body) }
        Map answer = new JsonSlurperClassic().parseText(connection.inputStream.getText('UTF-8'))
        if (answer.interrupted) throw new FlowInterruptedException()
        if (answer.error) throw new AbortException(answer.error)
        answer.value
    }

    def within(Map changes, Closure body) {
        Map outer = scope.get()
        scope.set(outer + changes)
        try { body() } finally { scope.set(outer) }
    }

    Map getParams() { request.params.asImmutable() }

    Map getEnv() { request.env + scope.get().env }

    CurrentBuild getCurrentBuild() { new CurrentBuild(steps: this) }

    def sh(CharSequence script) { sh(script: script) }

    def sh(Map arguments) {
        if (arguments.script instanceof GString) throw new AssertionError('a value is interpolated into a shell')
        ask('sh', arguments)
    }

    def writeFile(Map arguments) { ask('writeFile', arguments) }

    def deleteDir() { ask('deleteDir', [:]) }

    def archiveArtifacts(Map arguments) { ask('archiveArtifacts', arguments) }

    def junit(Map arguments) { ask('junit', arguments) }

    def copyArtifacts(Map arguments) { ask('copyArtifacts', arguments) }

    def specific(String number) { number }

    def usernamePassword(Map arguments) { arguments }

    def error(String message) { throw new AbortException(message) }

    def dir(String path, Closure body) { within([cwd: scope.get().cwd + '/' + path], body) }

    String getScm() { env.GIT_URL }

    def checkout(String url) { ask('checkout', [url: url]) }

    def withEnv(List settings, Closure body) {
        within([env: scope.get().env + settings.collectEntries { it.split('=', 2) as List }], body)
    }

    def withCredentials(List bindings, Closure body) {
        within([env: scope.get().env + ask('bind', bindings[0])], body)
    }

    def node(String label, Closure body) {
        Map lease = ask('node', [label: label])
        try { within(lease, body) } finally { ask('release', [agent: lease.env.NODE_NAME, slot: lease.slot]) }
    }

    def timeout(Map arguments, Closure body) {
        ask('timeout', arguments)
        body()
    }

    def waitUntil(Map arguments, Closure body) {
        while (!body()) ask('pause', arguments)
    }

    def parallel(Map arguments) {
        Map branches = arguments.findAll { it.value instanceof Closure }
        List failures = Collections.synchronizedList([])
        Map outer = scope.get()
        ask('branch', [names: branches.keySet()])
        branches.collect { name, body ->
            Thread.start {
                scope.set(outer + [branch: name])
                try {
                    body()
                } catch (Throwable failure) {
                    failures << failure
                    if (arguments.failFast && !(failure instanceof InterruptedException)) ask('interrupt', [:])
                }
            }
        }*.join()
        if (failures) throw failures[0]
    }
}

def shell = new GroovyShell(getClass().classLoader, new CompilerConfiguration(scriptBaseClass: Steps.name))
def compiled = [:]
System.in.eachLine('UTF-8') { line ->
    Map request = new JsonSlurperClassic().parseText(line)
    compiled[request.script] = compiled[request.script] ?: shell.parse(request.script, 'WorkflowScript').class
    Steps script = compiled[request.script].newInstance()
    script.setRequest(request)
    Thread.startDaemon {
        script.scope.set([branch: 'main', env: [:]])
        Map ending = [result: 'SUCCESS', message: '']
        try {
            script.run()
        } catch (Throwable failure) {
            ending = [result: failure instanceof InterruptedException ? 'ABORTED' : 'FAILURE', message: "$failure"]
        }
        script.ask('end', ending)
    }
}
