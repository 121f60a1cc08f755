from django.db import migrations, models

import registry.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0010_byline_and_join_times"),
    ]

    operations = [
        migrations.AddField(
            model_name="cohort",
            name="expected_on",
            field=models.DateField(null=True),
        ),
        migrations.AddField(
            model_name="cohort",
            name="first_upload_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="cohort",
            name="planned_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="cohort",
            name="planned_digest",
            field=models.CharField(blank=True, db_index=True, default="", max_length=64),
        ),
        migrations.AddField(
            model_name="cohort",
            name="planned_document",
            field=registry.models.fields.DocumentField(null=True),
        ),
        migrations.AddField(
            model_name="cohort",
            name="reminded_on",
            field=models.DateField(null=True),
        ),
        migrations.AddField(
            model_name="preflight",
            name="outline",
            field=registry.models.fields.DocumentField(null=True),
        ),
        migrations.AddField(
            model_name="study",
            name="doi",
            field=models.CharField(blank=True, default="", max_length=100),
        ),
        migrations.AddField(
            model_name="study",
            name="doi_version",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AlterField(
            model_name="cohort",
            name="state",
            field=models.CharField(
                choices=[
                    ("planned", "Planned"),
                    ("uploaded", "Uploaded"),
                    ("draft", "Draft"),
                    ("accepted", "Accepted"),
                    ("rejected", "Rejected"),
                    ("destroyed", "Destroyed"),
                    ("deleted", "Deleted"),
                ],
                db_index=True,
                default="uploaded",
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="job",
            name="kind",
            field=models.CharField(
                choices=[
                    ("accept", "Accept"),
                    ("inspect", "Inspect"),
                    ("outline", "Outline"),
                    ("preflight", "Preflight"),
                    ("overlap", "Overlap"),
                    ("run", "Run"),
                    ("reproduce", "Reproduce"),
                    ("notify", "Notify"),
                    ("doi", "Doi"),
                ],
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="ledgerentry",
            name="event",
            field=models.CharField(
                choices=[
                    ("signature-locked", "Signature Locked"),
                    ("cohort-planned", "Cohort Planned"),
                    ("cohort-deposited", "Cohort Deposited"),
                    ("cohort-accepted", "Cohort Accepted"),
                    ("cohort-rejected", "Cohort Rejected"),
                    ("cohort-decrypted", "Cohort Decrypted"),
                    ("cohort-destroyed", "Cohort Destroyed"),
                    ("deposit-deleted", "Deposit Deleted"),
                    ("custody-handed-over", "Custody Handed Over"),
                    ("custodian-added", "Custodian Added"),
                    ("custodian-removed", "Custodian Removed"),
                    ("minimum-set", "Minimum Set"),
                    ("plan-locked", "Plan Locked"),
                    ("plan-amended", "Plan Amended"),
                    ("study-withdrawn", "Study Withdrawn"),
                    ("embargo-lifted", "Embargo Lifted"),
                    ("unblinding-requested", "Unblinding Requested"),
                    ("unblinding-approved", "Unblinding Approved"),
                    ("unblinding-declined", "Unblinding Declined"),
                    ("approval-withdrawn", "Approval Withdrawn"),
                    ("study-unblinded", "Study Unblinded"),
                    ("evaluation-reported", "Evaluation Reported"),
                    ("evaluation-failed", "Evaluation Failed"),
                    ("evaluation-resumed", "Evaluation Resumed"),
                    ("reproduction-finished", "Reproduction Finished"),
                    ("review-signed", "Review Signed"),
                    ("publication-added", "Publication Added"),
                    ("second-factor-reset", "Second Factor Reset"),
                    ("key-rotated", "Key Rotated"),
                    ("rollback-accepted", "Rollback Accepted"),
                ],
                max_length=30,
            ),
        ),
        migrations.AlterField(
            model_name="preflight",
            name="state",
            field=models.CharField(
                choices=[("pending", "Pending"), ("deferred", "Deferred"), ("passed", "Passed"), ("failed", "Failed")],
                default="pending",
                max_length=10,
            ),
        ),
    ]
